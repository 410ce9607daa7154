// Package recipes tests the code of docs/recipes.md and docs/sharing-an-upstream.md, which quote the files named
// *_example_test.go. It is a module of its own, so that users of Ringfence inherit none of the frameworks that it imports.
package recipes
