//go:build !linux

package proxy

func avoidHugePages() {}
