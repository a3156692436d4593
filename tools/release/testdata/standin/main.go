// Command standin takes the product's place in tests. It imports nothing, so it
// compiles quickly for any architecture.
package main

func main() { println("stand-in") }
