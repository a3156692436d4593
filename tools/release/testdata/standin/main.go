// Command standin takes the product's place in tests. It is tiny, so it compiles quickly.
package main

// A dependency, for the SBOM and the licences to name.
import _ "github.com/spf13/pflag"

func main() { println("stand-in") }
