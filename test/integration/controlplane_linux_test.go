package integration_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
)

// A controlPlane is etcd, an API server and the controllers, on the loopback of a
// namespace of their own. It has no scheduler, and of a kubelet only the pods' logs.
type controlPlane struct {
	ns  namespace
	dir string
}

func startControlPlane(t *testing.T) controlPlane {
	paths := map[string]string{}
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm"} {
		var err error
		if paths[name], err = exec.LookPath(name); err != nil {
			missing(t, name, err)
		}
	}
	k := controlPlane{dir: t.TempDir()}
	k.ns, _ = wiredPair(t)
	token := rand.Text()
	_, key := selfSigned(t)
	keyFile := writeFile(t, k.dir, "accounts.key", key)
	kubeconfig := writeFile(t, k.dir, "kubeconfig", fmt.Sprintf(`
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: apiserver.crt}}]
users: [{name: test, user: {token: %s}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
`, token))
	const hosts = "127.0.0.1 localhost\n"

	k.ns.launch(t, hosts, nil, paths["etcd"], "--data-dir", k.dir+"/etcd", "--unsafe-no-fsync")
	server := k.ns.launch(t, hosts, nil, paths["kube-apiserver"],
		"--etcd-servers=http://127.0.0.1:2379", "--bind-address=127.0.0.1", "--advertise-address="+k.ns.ip,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24", "--cert-dir="+k.dir,
		"--token-auth-file="+writeFile(t, k.dir, "tokens", token+",test,test,system:masters\n"),
		"--service-account-issuer=https://127.0.0.1", "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile)
	server.await(t, "the API server listens", func() bool { return k.ns.listens(6443) })
	server.await(t, "the API server is ready", func() bool {
		_, err := k.try("", "kubectl", "get", "--raw=/readyz")
		return err == nil
	})
	k.ns.launch(t, hosts, nil, paths["kube-controller-manager"], "--kubeconfig="+kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--controllers=deployment,replicaset,statefulset,endpointslice,disruption,serviceaccount,garbagecollector")
	k.run(t, `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "machine"}, "status": {
		"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}], "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}}}}`,
		"kubectl", "create", "-f-")
	k.serveLogs(t)
	return k
}

// serveLogs answers the API server as a kubelet does, with the file that is named for the pod's namespace.
func (k controlPlane) serveLogs(t *testing.T) {
	routes := http.NewServeMux()
	routes.HandleFunc("/containerLogs/{namespace}/", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, filepath.Join(k.dir, r.PathValue("namespace")+".log"))
	})
	server := &httptest.Server{Config: &http.Server{Handler: routes}}
	check(t, k.ns.within(func() (err error) {
		server.Listener, err = net.Listen("tcp", "127.0.0.1:10250")
		return err
	}))
	server.StartTLS()
	t.Cleanup(server.Close)
}

// try runs kubectl or helm, which see nothing of the user's own settings.
func (k controlPlane) try(input string, args ...string) (string, error) {
	cmd := exec.Command("ip", append([]string{"netns", "exec", k.ns.name}, args...)...)
	var complaints bytes.Buffer
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + k.dir, "KUBECONFIG=" + k.dir + "/kubeconfig"}
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	out, err := cmd.Output()
	if err != nil || complaints.Len() > 0 { // a warning, such as of a deprecated field, fails too
		return "", fmt.Errorf("%s: %s(%v)", strings.Join(args, " "), &complaints, cmd.ProcessState)
	}
	return string(out), nil
}

func (k controlPlane) run(t *testing.T, input string, args ...string) string {
	t.Helper()
	out, err := k.try(input, args...)
	check(t, err)
	return out
}

// A project is a Kubernetes namespace that admits only pods of the strictest standard.
type project struct {
	controlPlane
	t    *testing.T
	name string
}

func (k controlPlane) newProject(t *testing.T, name string) project {
	k.run(t, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": %q, "labels": {
		"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted"}}}`, name), "kubectl", "create", "-f-")
	return project{k, t, name}
}

func (p project) kubectl(input string, args ...string) string {
	p.t.Helper()
	return p.run(p.t, input, append([]string{"kubectl", "-n", p.name}, args...)...)
}

func (p project) get(into any, args ...string) {
	p.t.Helper()
	check(p.t, json.Unmarshal([]byte(p.kubectl("", append([]string{"get", "-ojson"}, args...)...)), into))
}

func (p project) secret(name string) map[string][]byte {
	var secret struct{ Data map[string][]byte }
	p.get(&secret, "secret", name)
	return secret.Data
}

// addresses lists a Service's pods, and whether its DNS name and proxy would use each.
func (p project) addresses(service string) map[string]bool {
	var slices struct {
		Items []struct {
			Endpoints []struct {
				Addresses  []string
				Conditions struct{ Ready bool }
			}
		}
	}
	p.get(&slices, "endpointslices", "-l", "kubernetes.io/service-name="+service)
	used := map[string]bool{}
	for _, slice := range slices.Items {
		for _, endpoint := range slice.Endpoints {
			used[endpoint.Addresses[0]] = endpoint.Conditions.Ready
		}
	}
	return used
}

func (p project) pods(selector string) []pod {
	var pods struct{ Items []pod }
	p.get(&pods, "pods", "--field-selector", selector)
	return pods.Items
}

// awaitPod waits until the controllers have made a pod.
func (p project) awaitPod(name string) (made pod) {
	p.t.Helper()
	poll.Until(p.t, name+" is made", func() bool {
		for _, made = range p.pods("metadata.name=" + name) {
			return made.Metadata.DeletionTimestamp == ""
		}
		return false
	})
	return made
}

// awaitPods waits until the controllers have made n pods, and the disruption budget covers them.
func (p project) awaitPods(n int) (pods []pod) {
	p.t.Helper()
	poll.Equal(p.t, "the number of pods", func() int { pods = p.pods(""); return len(pods) }, n)
	poll.Equal(p.t, "what the disruption budget keeps up", func() string {
		return p.kubectl("", "get", "poddisruptionbudgets", "-ojsonpath={.items[*].status.desiredHealthy}")
	}, fmt.Sprint(n-1))
	return pods
}

// selfSigned makes a certificate for both ends of a connection to 127.0.0.1, as PEM.
func selfSigned(t *testing.T) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certBytes, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	check(t, err)
	keyBytes, err := x509.MarshalECPrivateKey(private)
	check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certBytes})),
		string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyBytes}))
}
