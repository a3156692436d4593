// Command libraryversion prints the version that a device would report.
package main

import "tailscale.com/version"

func main() { println(version.Short(), version.Long()) }
