// guided calls one method through an interface. Go inlines it only with a profile, as it is long.
package main

type hasher interface{ add(sum int) int }

type slow struct{ seed int }

func (h *slow) add(sum int) int {
	for round := 0; round < 3; round++ {
		sum = sum*31 + h.seed
		if sum%7 == 0 {
			sum = sum/3 + sum*h.seed + round
		} else if sum%11 == 0 {
			sum = sum/5 + sum*h.seed - round
		} else if sum%13 == 0 {
			sum = sum/9 - sum*h.seed + round
		}
	}
	return sum
}

//go:noinline
func work(h hasher) (sum int) {
	for left := 40000000; left > 0; left-- {
		sum = h.add(sum)
	}
	return
}

func main() { println(work(&slow{3})) }
