package apiserver_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/lab/apiserver"
)

func TestWatchSeesAWrite(t *testing.T) {
	c := apiserver.New(t, apiserver.Options{}).Client
	watcher, err := c.Watch(t.Context(), &corev1.SecretList{}, client.InNamespace("default"))
	if err != nil {
		t.Fatal(err)
	}
	defer watcher.Stop()
	if err := c.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a"}}); err != nil {
		t.Fatal(err)
	}
	if event := <-watcher.ResultChan(); event.Type != watch.Added {
		t.Errorf("got the event %+v, want the Secret's creation", event)
	}
}
