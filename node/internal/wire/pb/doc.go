// Package pb is generated from the .proto files beside it. Regenerating it needs buf on the PATH.
package pb

//go:generate buf generate
