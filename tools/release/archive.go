package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
)

// entry is a file, or a directory if its path ends in a slash.
type entry struct {
	path string
	mode int64
	data []byte
}

// archive is a gzipped tar with no times and no owners.
func archive(entries []entry) ([]byte, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	w := tar.NewWriter(zipper)
	for _, e := range entries {
		if err := w.WriteHeader(&tar.Header{Name: e.path, Mode: e.mode, Size: int64(len(e.data))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.data); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), zipper.Close())
	return packed.Bytes(), err
}
