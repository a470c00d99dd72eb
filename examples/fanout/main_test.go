package main

func Example() {
	main()
	// Output:
	// billing got book
	// billing got bicycle
	// billing got tea
	// review got bicycle
	// customs got tea
}
