// Package livetest tests the node agent in a real cluster. It is apart from the agent's unit tests
// so that those need no sandbox.
package livetest
