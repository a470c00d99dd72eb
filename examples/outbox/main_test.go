package main

func Example() {
	main()
	// Output:
	// committed an order
	// rolled back: no teapot is left
	// the warehouse got "ship order 1: teapot"
}
