package integration_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/testmode"
)

// render is "helm template" of one of the chart's files, which needs no cluster.
func render(t *testing.T, file, values string) (string, error) {
	if _, err := exec.LookPath("helm"); err != nil {
		missing(t, "helm", err)
	}
	helm := exec.Command("helm", "template", chart, "-f", writeFile(t, t.TempDir(), "image.yaml", "image: a"), "-s", "templates/"+file, "-f-")
	helm.Env, helm.Stdin = []string{"HOME=" + t.TempDir()}, strings.NewReader(values)
	out, err := helm.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %s", values, out)
	}
	return string(out), nil
}

func TestChartRefusesValuesThatCannotWork(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	const keys = `{config: {policies: {api: {limits: [1/s], tiers: {big: {}}, keys: {%s: big}}}}}`
	for values, cause := range map[string]string{
		`{image: ""}`:                                        "set image",
		`{replica: 2}`:                                       "replica",
		`{config: {http: "0.0.0.0:80"}}`:                     "config.http is set by the chart",
		`{config: {cluster: {join: [a]}}}`:                   "config.cluster.join is set by the chart",
		`{config: {webhook: {secret_file: a}}}`:              "config.webhook.secret_file is set by the chart",
		`{config: {cluster: {min_members: 3}}}`:              "less than replicas",
		`{replicas: 5, config: {cluster: {min_members: 2}}}`: "more than half of replicas",
		`{replicas: 4, config: {cluster: {min_members: 2}}}`: "more than half of replicas",
		`{tls: {requireClientCertificate: true}}`:            "needs tls.secretName",
		`{resources: {limits: {memory: 2GB}}}`:               "2GB is not an amount of memory",
		fmt.Sprintf(keys, "007"):                             "config.policies.api.keys: the name 7 may not be",
		fmt.Sprintf(keys, "00123456"):                        "the name 42798 may not be",
		fmt.Sprintf(keys, "NO"):                              "the name false may not be",
		fmt.Sprintf(keys, "1.10"):                            "the name 1.1 may not be",
		fmt.Sprintf(keys, "12e34"):                           "the name 1.2e+35 may not be",
		`{config: {policies: {on: {limits: []}}}}`:           "config.policies: the name true may not be",
		`{config: {envoy: [{descriptor: [a, NO]}]}}`:         "config.envoy.descriptor: the value false may not be",
	} {
		_, err := render(t, "configmap.yaml", values)
		expectRefusal(t, err, cause)
	}
}

func TestChartKeepsKeysAsTheyAreWritten(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	daemon, err := plainBinary()
	check(t, err)
	for values, want := range map[string]string{
		`
config:
  policies: |
    api:
      limits: [1/s]
      tiers: {big: {}}
      keys: {007: big, 00123456: big, NO: big, 7: big}
  envoy: |
    - {domain: 010, descriptor: [key], policy: api}`: `(?s)keys +00123456 007 7 NO\n.*envoy domain 010\n`,
		`{config: {policies: {api: {limits: [1/s], tiers: {big: {}}, keys: {"007": big, "NO": big, 10.0.0.1: big}}}}}`: `keys +007 10.0.0.1 NO\n`,
	} {
		configMap, err := render(t, "configmap.yaml", values)
		check(t, err)
		_, file, _ := strings.Cut(configMap, "ringfence.yaml: |\n")
		out, err := exec.Command(daemon, "validate", writeFile(t, t.TempDir(), "ringfence.yaml", file)).CombinedOutput()
		if err != nil || !regexp.MustCompile(want).Match(out) {
			t.Errorf("the daemon reads\n%s\nas\n%s\nwith %v, want %s", file, out, err, want)
		}
	}
}

func TestChartGivesAWebhookItsSecret(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	for file, want := range map[string]string{
		"configmap.yaml": "url: https://billing.test/events",
		"secret.yaml":    `webhook-secret: "d2hzZWNf`, // whsec_
		"workload.yaml":  "RINGFENCE_WEBHOOK_SECRET",
	} {
		with, err := render(t, file, `{config: {webhook: {url: "https://billing.test/events"}}}`)
		check(t, err)
		without, err := render(t, file, `{}`)
		if check(t, err); !strings.Contains(with, want) || strings.Contains(without, want) {
			t.Errorf("%s must have %q only with a webhook, and is then:\n%s", file, want, with)
		}
	}
}

func TestChartBoundsMemory(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	for values, want := range map[string][2]string{
		`{}`:                              {`"3441Mi"`, "3096MiB"},
		`{resources: null, config: null}`: {`"3441Mi"`, "3096MiB"},
		`{config: {cluster: {max_keys: 10240000}}}`:   {`"30512Mi"`, "27460MiB"},
		`{resources: {requests: {memory: 4Gi}}}`:      {`"4097Mi"`, "3687MiB"},
		`{resources: {limits: {memory: 1.5Gi}}}`:      {`"1.5Gi"`, "1382MiB"},
		`{resources: {limits: {memory: 2G}}}`:         {`"2G"`, "1716MiB"},
		`{resources: {limits: {memory: 1048576000}}}`: {`1048576000`, "900MiB"},
	} {
		workload, err := render(t, "workload.yaml", values)
		check(t, err)
		found := regexp.MustCompile(`(?s)GOMEMLIMIT\s+value: (\w+).*"limits":{"memory":(.*?)}`).FindStringSubmatch(workload)
		expect(t, "the limit and GOMEMLIMIT with "+values, [2]string{found[2], found[1]}, want)
	}
}

func TestChartNamesPortsByWhatTheySpeak(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	for values, want := range map[string]string{
		`{}`:                     "http 8080, grpc 8081, admin 9090, ",
		`{tls: {secretName: a}}`: "https 8080, tls-grpc 8081, https-admin 9090, ",
	} {
		for _, file := range []string{"services.yaml", "workload.yaml"} {
			text, err := render(t, file, values)
			check(t, err)
			var got strings.Builder
			for _, port := range regexp.MustCompile(`{name: (\S+), \w*ort: ([89]\d+)`).FindAllStringSubmatch(text, -1) {
				fmt.Fprintf(&got, "%s %s, ", port[1], port[2])
			}
			expect(t, "the ports in "+file, got.String(), want)
		}
	}
}
