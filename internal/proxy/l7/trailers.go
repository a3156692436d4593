package l7

import (
	"context"
	"io"
	"net/http"
)

// trailersKey holds the caller's trailers, which get their values when the upload has been read.
type trailersKey struct{}

// withTrailersOf lets every attempt to send out find the values of the trailers that it still announces.
func withTrailersOf(in, out *http.Request) *http.Request {
	if len(out.Trailer) == 0 || out.Body == nil {
		return out
	}
	out.TransferEncoding = []string{"chunked"} // An HTTP/2 caller may have stated a length too.
	return out.WithContext(context.WithValue(out.Context(), trailersKey{}, in.Trailer))
}

// passTrailers gives an attempt trailers of its own, as an earlier one may still be reading the upload.
func passTrailers(attempt *http.Request) {
	if len(attempt.Trailer) == 0 || attempt.Body == nil {
		return
	}
	if from, ok := attempt.Context().Value(trailersKey{}).(http.Header); ok {
		attempt.Trailer = attempt.Trailer.Clone()
		attempt.Body = &trailedBody{ReadCloser: attempt.Body, from: from, to: attempt.Trailer}
	}
}

// trailedBody is an upload that fills in its trailers as it ends.
type trailedBody struct {
	io.ReadCloser
	from, to http.Header
}

func (b *trailedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		for name := range b.to {
			b.to[name] = b.from[name]
		}
	}
	return n, err
}
