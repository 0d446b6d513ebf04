// Package e2e_test checks startline from outside, in the world of test/internal/world.
package e2e_test

import (
	"os"
	"testing"

	"startline.dev/startline/test/internal/world"
)

func TestMain(m *testing.M) { os.Exit(world.Main(m)) }
