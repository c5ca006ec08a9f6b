"""Opens the example shop against a real recommender and helper, while a made-up crowd trains."""

import secrets
import shutil
import signal
import subprocess
import time
import webbrowser
from contextlib import closing, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from hushrec.cores import THREADS
from hushrec.data.catalogue import Catalogue
from hushrec.data.generated.shop import shop_ratings
from hushrec.evaluation.simulation.devices import SimulatedDevices
from hushrec.evaluation.simulation.over_http import HttpServers
from hushrec.evaluation.simulation.playing import Network
from hushrec.evaluation.trial import Watcher
from hushrec.protocol.deployment import Policy
from hushrec.service.local import LocalDeployment

CUSTOMERS, ITEMS, ROUNDS = 1_000, 120, 4
SECONDS_FOR_VISITORS = 8


class Shop(SimpleHTTPRequestHandler):
    """The app's own server. A real one gives a token only to a customer who has signed in."""

    def do_POST(self):
        [token] = self.server.operator.issue_tokens([secrets.token_hex(8)]).values()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(token.encode())

    def log_message(self, *_):
        pass


def train(local, url):
    ratings, operator = shop_ratings(CUSTOMERS, ITEMS), local.operator
    with closing(HttpServers(local, ratings, cheaters=0)) as servers:
        titles = {item: f"Item {number}" for number, item in enumerate(ratings.catalogue, 1)}
        operator.add_items(Catalogue(titles, titles))
        # The quorum is never met, so each round stays open for visitors until it is closed here.
        operator.train(operator.request("ranking", {"rounds": ROUNDS}, quorum=2 * CUSTOMERS))
        print(f"The shop is at {url}. Stop it with Ctrl-C.", flush=True)
        webbrowser.open(url)
        crowd = SimulatedDevices(ratings.profiles, operator.deployment.policy.budget, THREADS)
        network = Network(servers, crowd, Watcher())
        while servers.training().running:
            time.sleep(SECONDS_FOR_VISITORS)
            network.sync()
            servers.close_round()
    print("The training has ended.", flush=True)


def main(root):
    pages = root / "pages"
    build = ["vite", "build", "--logLevel", "error", "--outDir", pages]
    subprocess.run(
        [shutil.which("npx"), "--no", "--", *build], cwd=Path(__file__).parent, check=True
    )
    shop = ThreadingHTTPServer(("127.0.0.1", 0), partial(Shop, directory=pages))
    local, url = LocalDeployment(root, Policy(), CUSTOMERS), f"http://127.0.0.1:{shop.server_port}"
    local.commands["recommender"] += ["--origins", url]
    shutil.copy(local.file, pages)
    shop.operator = local.operator
    Thread(target=shop.serve_forever, daemon=True).start()
    with local:
        train(local, url)
        while True:
            local.check()
            time.sleep(1)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), TemporaryDirectory(prefix="hushrec-") as folder:
        main(Path(folder))
