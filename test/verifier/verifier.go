// Package verifier checks a signed identity as an app would, with a library that shares no code with the signer.
package verifier

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/golang-jwt/jwt/v5"
)

// Verify gives the claims of a token that one of a JWKS's keys has signed for an audience.
func Verify(jwks, token, audience string) (map[string]any, error) {
	var set struct{ Keys []struct{ Kid, X, Y string } }
	if err := json.Unmarshal([]byte(jwks), &set); err != nil {
		return nil, fmt.Errorf("reading the key set %q: %w", jwks, err)
	}
	claims := jwt.MapClaims{}
	_, err := jwt.ParseWithClaims(token, claims, func(token *jwt.Token) (any, error) {
		for _, key := range set.Keys {
			x, xErr := base64.RawURLEncoding.DecodeString(key.X)
			y, yErr := base64.RawURLEncoding.DecodeString(key.Y)
			if key.Kid == token.Header["kid"] && errors.Join(xErr, yErr) == nil {
				const uncompressed = 4
				return ecdsa.ParseUncompressedPublicKey(elliptic.P256(), slices.Concat([]byte{uncompressed}, x, y))
			}
		}
		return nil, errors.New("the key is unknown")
	}, jwt.WithValidMethods([]string{"ES256"}), jwt.WithAudience(audience), jwt.WithExpirationRequired(), jwt.WithIssuedAt())
	return claims, err
}
