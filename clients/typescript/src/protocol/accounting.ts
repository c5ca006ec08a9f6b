/** Between (ε, δ) and Gaussian differential privacy, in which rounds compose as μ² = Σ μ_round². */

/** ln Φ(z), by its series near 0 and Laplace's continued fraction in the tails. */
function logPhi(z: number): number {
  if (z > 2) return Math.log1p(-Math.exp(logPhi(-z)));
  const logDensity = -(z * z + Math.log(2 * Math.PI)) / 2;
  let value = 1;
  for (let n = 200; n; n--) value = z < -2 ? n / value - z : 1 + (value * z * z) / (2 * n + 1);
  return z < -2 ? logDensity - Math.log(value) : Math.log(0.5 + Math.exp(logDensity) * z * value);
}

const deltaOf = (mu: number, epsilon: number) =>
  Math.exp(logPhi(mu / 2 - epsilon / mu)) -
  Math.exp(Math.min(epsilon + logPhi(-mu / 2 - epsilon / mu), 0));

/** The μ² that (ε, δ) buys. */
export const costOf = (epsilon: number, delta: number) =>
  boundary((mu) => deltaOf(mu, epsilon) <= delta, 1e3) ** 2;

/** To six decimals. */
export function epsilonOf(cost: number, delta: number): number {
  const mu = Math.sqrt(cost);
  return Number(boundary((epsilon) => deltaOf(mu, epsilon) > delta, mu * (mu + 20)).toFixed(6));
}

/** The last value from 0 to `high` for which `holds` is true. */
function boundary(holds: (value: number) => boolean, high: number): number {
  let low = 0;
  for (let step = high / 2, left = 70; left--; step /= 2) if (holds(low + step)) low += step;
  return low;
}
