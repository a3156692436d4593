// This module pins the program in the quickstarts' image.
module github.com/towline-k8s/towline/lab/programs/httpbin

go 1.26.6

tool github.com/mccutchen/go-httpbin/v2/cmd/go-httpbin

require github.com/mccutchen/go-httpbin/v2 v2.26.0 // indirect
