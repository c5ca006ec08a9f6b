"""phe with gmpy2: CPU seconds for one prediction by the slides' basic scheme.

As in hushrec, a rating and its "rated" mark share one ciphertext.
"""

import json
import random
import sys
import time

from phe import generate_paillier_keypair

bits, users = map(int, sys.argv[1:])
public, private = generate_paillier_keypair(n_length=bits)
ratings = [random.choice([0] * 50 + [1, 2, 3, 4, 5]) for _ in range(users - 1)]
plain = [rating + (bool(rating) << 32) for rating in ratings]
weights = [random.randrange(1, 2**16) for _ in plain]

start = time.process_time()
sent = [public.encrypt(value) for value in plain]
total = sum(number * weight for number, weight in zip(sent, weights, strict=True))
total.obfuscate()
result = private.decrypt(total)
seconds = time.process_time() - start

assert result == sum(value * weight for value, weight in zip(plain, weights, strict=True))
print(json.dumps({"seconds": seconds}))
