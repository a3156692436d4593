// Package guards tests, against a real API server, what keeps one object or one
// fleet from harming the others.
package guards
