package limiter

// Key gives the key that the check is for.
func (c Check) Key() string { return c.key }
