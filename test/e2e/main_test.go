// Package e2e_test checks startline from outside, in the world of test/world.
package e2e_test

import (
	"os"
	"testing"

	"startline.dev/startline/test/world"
)

func TestMain(m *testing.M) { os.Exit(world.Main(m)) }
