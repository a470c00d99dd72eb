package main

func Example() {
	main()
	// Unordered output:
	// delivered to ada@example.com on attempt 1
	// delivered to ada@busy.example on attempt 2
	// gave up on {"to":"nobody"} at attempt 1: that is no address
	// gave up on {"to":"ada@down.example"} at attempt 3: connection refused
}
