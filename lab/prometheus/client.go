package prometheus

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
)

// Client queries a Prometheus server.
type Client struct {
	URL string
	// HTTP is the default client if nil.
	HTTP *http.Client
}

// Sample is the present value of a series.
type Sample struct {
	Labels map[string]string
	Value  float64
}

// Query evaluates an expression that gives an instant vector.
func (c Client) Query(ctx context.Context, expression string) ([]Sample, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+"/api/v1/query?query="+url.QueryEscape(expression), nil)
	if err != nil {
		return nil, err
	}
	resp, err := cmp.Or(c.HTTP, http.DefaultClient).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var reply struct {
		Error string
		Data  struct {
			Result []struct {
				Metric map[string]string
				// Value is a time and a number in quotes.
				Value [2]json.RawMessage
			}
		}
	}
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil || reply.Error != "" {
		return nil, fmt.Errorf("query %s: %s: %s", expression, resp.Status, cmp.Or(reply.Error, fmt.Sprint(err)))
	}
	var samples []Sample
	for _, series := range reply.Data.Result {
		text, _ := strconv.Unquote(string(series.Value[1]))
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return nil, fmt.Errorf("query %s: %w", expression, err)
		}
		samples = append(samples, Sample{series.Metric, value})
	}
	return samples, nil
}
