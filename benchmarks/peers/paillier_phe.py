"""phe with gmpy2: CPU seconds to encrypt a vector, add such vectors and decrypt."""

import json
import random
import sys
import time

from phe import generate_paillier_keypair

bits, length, terms = map(int, sys.argv[1:])
public, private = generate_paillier_keypair(n_length=bits)
values = [random.randrange(-(2**15), 2**15) for _ in range(length)]

start = time.process_time()
total = vector = [public.encrypt(value) for value in values]
for _ in range(terms - 1):
    total = [a + b for a, b in zip(total, vector, strict=True)]
result = [private.decrypt(number) for number in total]
seconds = time.process_time() - start

assert result == [terms * value for value in values]
print(json.dumps({"seconds": seconds}))
