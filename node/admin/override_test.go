package admin_test

import (
	"testing"

	"github.com/ringfence/ringfence/node/admin"
)

func TestSettingReadingAndClearingAnOverride(t *testing.T) {
	c := service(t, "secret")
	base := listen(t, admin.Handler(c)) + "/v1"
	const inForce = `{"policy":"api","mode":"dry_run","scale":2,"for":"forever",`
	expect(t, base+"/override", "secret", `{"policy":"api","mode":"Dry-Run","scale":2,"duration":"forever"}`, 200, inForce)
	for path, want := range map[string]string{
		"/overrides": inForce, "/cluster": `"overrides":[` + inForce, "/status?policy=api&key=k": `"override":` + inForce,
		"/status?policy=api&key=k&tier=50/h": `"quota":100,`,
	} {
		expect(t, base+path, "secret", "", 200, want)
	}
	expect(t, base+"/cluster", "secret", "", 200, `"kind":"override","policy":"api",`)
	expect(t, base+"/cluster", "secret", "", 200, `"caller":"127.0.0.1:`)
	for range 2 {
		expect(t, base+"/override/clear", "secret", `{"policy":"api"}`, 200, `{"overrides":[]}`)
	}
	expect(t, base+"/override", "secret", `{"policy":"apj","mode":"off","duration":"1m"}`, 200, `no member knows the policy \"apj\"`)
}

func TestABadOverrideNamesItsFieldAndChangesNothing(t *testing.T) {
	base := listen(t, admin.Handler(service(t, "secret"))) + "/v1"
	for request, field := range map[string]string{
		`{"mode":"off","duration":"1m"}`:                 "policy",
		`{"policy":"api","mode":"off"}`:                  "duration",
		`{"policy":"api","mode":"off","duration":"0s"}`:  "duration",
		`{"policy":"api","mode":"loud","duration":"1m"}`: "mode",
		`{"policy":"api","duration":"1m"}`:               "mode",
		`{"policy":"api","scale":0,"duration":"1m"}`:     "scale",
		`{"policy":"api","scale":-2,"duration":"1m"}`:    "scale",
		`{"policy":"api","scale":"2","duration":"1m"}`:   "scale",
	} {
		expect(t, base+"/override", "secret", request, 400, field)
	}
	expect(t, base+"/override/clear", "secret", "{}", 400, "policy")
	expect(t, base+"/overrides", "secret", "", 200, `{"overrides":[]}`)
}
