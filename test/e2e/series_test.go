package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// metricsSource gives what a /metrics endpoint serves.
type metricsSource func(context.Context) (string, error)

func metricsAt(ctx context.Context, ip, port string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(ip, port)+"/metrics", nil)
	if err != nil {
		return "", err
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

// fleetMetrics goes through the fleet's metrics Service.
func (s *scene) fleetMetrics(fleet string) metricsSource {
	return func(ctx context.Context) (string, error) {
		service := &corev1.Service{}
		if err := s.cluster.Client.Get(ctx, s.key(service, s.ours(fleet+"-metrics")), service); err != nil {
			return "", err
		}
		return metricsAt(ctx, service.Spec.ClusterIP, "9002")
	}
}

// operatorMetrics joins the metrics of all operator replicas.
func (s *scene) operatorMetrics(ctx context.Context) (all string, err error) {
	var pods corev1.PodList
	err = s.cluster.Client.List(ctx, &pods, client.InNamespace(s.cluster.Namespace), client.MatchingLabels{"app": "operator"})
	for _, pod := range pods.Items {
		text, _ := metricsAt(ctx, pod.Status.PodIP, "8080")
		all += text
	}
	return all, err
}

// awaitSeries waits until the metrics meet every wish, and returns them. A
// wish is a name, some labels and a value, separated by spaces; the value +
// stands for any but 0. With ! in front it is a prefix and labels that no series may have.
func (s *scene) awaitSeries(from metricsSource, wishes ...string) (text string) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) (err error) {
		if text, err = from(ctx); err != nil {
			return err
		}
		for _, wish := range wishes {
			if !granted(text, wish) {
				family := strings.TrimPrefix(strings.Fields(wish)[0], "!")
				return fmt.Errorf("want %s; there are %q", wish, regexp.MustCompile("(?m)^"+family+".*").FindAllString(text, -1))
			}
		}
		return nil
	})
	return text
}

func granted(text, wish string) bool {
	words := strings.Fields(wish)
	if prefix, banned := strings.CutPrefix(words[0], "!"); banned {
		return !slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool {
			return strings.HasPrefix(line, prefix) && containsAll(line, words[1:])
		})
	}
	labels, want := words[1:len(words)-1], words[len(words)-1]
	return slices.ContainsFunc(seriesNamed(text, words[0]), func(line string) bool {
		value := line[strings.LastIndex(line, " ")+1:]
		return containsAll(line, labels) && (value == want || want == "+" && value != "0")
	})
}

func seriesNamed(text, name string) []string {
	return regexp.MustCompile("(?m)^"+name+"[{ ].*").FindAllString(text, -1)
}

var (
	// In the chart's queries, a word with an underscore is a metric unless it is a function, a variable or a label.
	selectorPattern = regexp.MustCompile(`([$\w]+_\w+)(\(|\{[^}]*\})?`)
	groupingPattern = regexp.MustCompile(`by \(([^)]*)\)|, (\w+)\)$`)
	matcherPattern  = regexp.MustCompile(`(\w+)(?:=|!=|=~|!~)"`)
)

// checkChartQueries fails unless each metric that the installed dashboard
// names is in live, with every label that it selects or groups by.
func (s *scene) checkChartQueries(live string) {
	for _, query := range s.chartQueries() {
		var grouped []string
		for _, match := range groupingPattern.FindAllStringSubmatch(query, -1) {
			grouped = append(grouped, strings.Split(match[1]+match[2], ", ")...)
		}
		metrics := 0
		for _, match := range selectorPattern.FindAllStringSubmatch(groupingPattern.ReplaceAllString(query, ""), -1) {
			if match[2] == "(" || strings.HasPrefix(match[1], "$") {
				continue
			}
			metrics++
			var labels []string
			for _, label := range grouped {
				labels = append(labels, label+`="`)
			}
			for _, matcher := range matcherPattern.FindAllStringSubmatch(match[2], -1) {
				labels = append(labels, matcher[1]+`="`)
			}
			if !slices.ContainsFunc(seriesNamed(live, match[1]), func(line string) bool { return containsAll(line, labels) }) {
				s.t.Errorf("no live series %s has the labels %q, which this needs: %s", match[1], labels, query)
			}
		}
		if metrics == 0 {
			s.t.Errorf("found no metric in %s", query)
		}
	}
}

func (s *scene) chartQueries() (queries []string) {
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	var stored corev1.ConfigMap
	s.get(monitoringObject("PodMonitor"), s.ours("operator"))
	s.get(monitoringObject("PrometheusRule"), s.ours("towline"))
	s.get(&stored, s.ours("towline-dashboard"))
	check(s.t, json.Unmarshal([]byte(stored.Data["towline.json"]), &dashboard))
	if len(dashboard.Panels) == 0 {
		s.t.Fatal("the chart installed no panels")
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, variable.Query)
		}
	}
	return queries
}
