"""A year of weather: 2^365 possible years, solved exactly."""

import maxent as me

year = me.Product({day: [0, 1] for day in range(365)})
wet = [me.Moment(lambda today: today, 0.3, over=day) for day in range(365)]
twice = [me.Moment(lambda a, b: a * b, 0.2, over=[day, day + 1]) for day in range(364)]
weather = me.solve(year, wet + twice)

print(f"Entropy: {weather.entropy(base=2):.1f} bits")
print(f"Wet three days after a wet day: {weather.condition({0: 1}).marginal(3)[1]:.3f}")
print("Wet days in five sampled years:", weather.sample(5, rng=0).sum(axis=1).tolist())
