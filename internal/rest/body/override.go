package body

// PolicyTarget is the body of POST /v1/override/clear.
type PolicyTarget struct {
	Policy string `json:"policy" example:"api"`
}

// OverrideRequest is the body of POST /v1/override.
type OverrideRequest struct {
	PolicyTarget
	Mode     string   `json:"mode,omitempty" example:"dry_run" doc:"One of as_written, the default; enforce; dry_run; and off, in which only locks by hand deny."`
	Scale    *float64 `json:"scale,omitempty" exclusiveMinimum:"0" example:"2" doc:"It multiplies every quota and rate; 1 by default."`
	Duration Duration `json:"duration" example:"10m" doc:"Such as 10m, 7d or forever."`
}

// Overrides answers GET /v1/overrides, and every change of one.
type Overrides struct {
	Overrides []Override `json:"overrides" doc:"All that are in force, by policy."`
	Warning   string     `json:"warning,omitempty" doc:"Present if no member knows the policy that was changed."`
}

// Override is how a policy differs for now from how it is written.
type Override struct {
	Policy string  `json:"policy"`
	Mode   string  `json:"mode" doc:"One of as_written, enforce, dry_run and off."`
	Scale  float64 `json:"scale"`
	For    string  `json:"for" doc:"The time left, such as 9m58s or forever."`
	ForMS  int64   `json:"for_ms"`
}
