package scaling

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxWish is far above any pool, and leaves room to add to it in 32 bits.
const maxWish = 1 << 29

var (
	one, hundred = big.NewRat(1, 1), big.NewRat(100, 1)
	decimal      = regexp.MustCompile(`^([0-9]{1,20}(\.[0-9]{0,20})?|\.[0-9]{1,20})$`)
)

// numberRule says which values a field may have.
type numberRule struct {
	allows  func(*big.Rat) bool
	allowed string
}

// amountRule is the rule and the defaults for scaleUpValue and scaleDownValue.
type amountRule struct {
	numberRule
	up, down *big.Rat
}

var (
	shares = numberRule{func(n *big.Rat) bool { return n.Cmp(one) <= 0 }, "a share from 0 to 1, such as '0.75' or '75%'"}

	defaultUpThreshold, defaultDownThreshold = big.NewRat(8, 10), big.NewRat(3, 10)

	runnerAmounts = amountRule{
		numberRule{func(n *big.Rat) bool { return n.IsInt() && n.Sign() > 0 }, "a whole number of runners, 1 or more"},
		one, one,
	}
	factorAmounts = amountRule{
		numberRule{func(n *big.Rat) bool { return n.Sign() > 0 }, "a factor above 0, such as '1.5' or '150%'"},
		big.NewRat(13, 10), big.NewRat(7, 10),
	}
)

// read takes 2, '2', '0.75' or '75%' as an exact number: in floating point, 50 × 1.1 rounds up to 56.
func (rule numberRule) read(value *intstr.IntOrString, fallback *big.Rat, path *field.Path) (*big.Rat, error) {
	if value == nil {
		return fallback, nil
	}
	if digits, isPercent := strings.CutSuffix(strings.TrimSpace(value.String()), "%"); decimal.MatchString(digits) {
		n, _ := new(big.Rat).SetString(digits)
		if isPercent {
			n.Quo(n, hundred)
		}
		if rule.allows(n) {
			return n, nil
		}
	}
	return nil, field.Invalid(path, value.String(), "must be "+rule.allowed)
}

func roundDown(n *big.Rat) int {
	whole := new(big.Int).Quo(n.Num(), n.Denom())
	if !whole.IsInt64() {
		return maxWish
	}
	return int(min(whole.Int64(), maxWish))
}

func roundUp(n *big.Rat) int {
	if n.IsInt() {
		return roundDown(n)
	}
	return roundDown(n) + 1
}

func percent(share *big.Rat) string {
	f, _ := new(big.Rat).Mul(share, hundred).Float64()
	return strconv.FormatFloat(f, 'f', -1, 64) + "%"
}
