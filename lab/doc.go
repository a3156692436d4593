// Package lab starts Kubernetes clusters, a tailnet and its users on this machine, for the demo,
// the end-to-end tests and the benchmarks. docs/development/lab.md says what is real and what is modelled.
//
//	func TestMain(m *testing.M) { lab.Main(m) }
//
//	func TestIngress(t *testing.T) {
//		l := lab.New(t, lab.Options{})
//		cluster, err := l.NewCluster(ctx, lab.ClusterOptions{})
//		err = cluster.Install(ctx, "operatorConfig: {replicas: 2}")
//		err = cluster.Apply(ctx, manifests)
//		client, err := l.NewClient(ctx, lab.ClientOptions{})
//		lab.Eventually(t, func(ctx context.Context) error {
//			_, err := client.Get(ctx, "https://web."+lab.Domain)
//			return err
//		})
//	}
//
// Clusters, clients and tailnets may be started concurrently and closed early; the Lab closes the
// rest. A context bounds only the call that it is given to.
package lab
