"""damgard-jurik: CPU seconds for the shares and their combining, one value to a ciphertext."""

import json
import sys
import time

from damgard_jurik import crypto
from gmpy2 import mpz

p, q, holders, needed, length = map(int, sys.argv[1:])
# Its own search for safe primes is slow, and is not what is timed.
crypto.gen_safe_prime_pair = lambda _: (mpz(p), mpz(q))
public, ring = crypto.keygen(p.bit_length(), s=1, threshold=needed, n_shares=holders)
values = list(range(length))
vector = public.encrypt_list(values)

start = time.process_time()
result = ring.decrypt_list(vector)
seconds = time.process_time() - start

assert result == values
print(json.dumps({"seconds": seconds}))
