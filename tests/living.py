"""A live deployment of four devices, in this process. Its ε is large, so that four are heard."""

from deployed import POLICY
from in_process import Servers
from msgspec.structs import replace

from hushrec import Catalogue
from hushrec.protocol.ledger import DAY, Budget

BUDGET = Budget(5000, days=5, lifetime_epsilon=10_000)
ITEMS = [f"i{number}" for number in range(60)]


class Living:
    """With `long` histories a training pays; otherwise the pulse gets the whole budget."""

    def __init__(self, root, monkeypatch, sum="masks", budget=BUDGET, long=False):
        self.servers = Servers.made(root, monkeypatch, replace(POLICY, budget=budget), sum=sum)
        # Four devices are too few to show how long their histories are.
        monkeypatch.setattr("hushrec.protocol.recommender.live._richness", lambda *_: float(long))
        self.operator, self.folder = self.servers.operator, self.servers.folder
        self.servers.clock.now = self.servers.clock.now // DAY * DAY + 1
        self.operator.add_items(Catalogue(ITEMS))
        self.devices, self._unused = self.servers.devices(), iter(ITEMS[35:])
        for device in self.devices if long else ():
            device.import_ratings({item: 1 + n % 5 for n, item in enumerate(ITEMS[:35])})

    def start(self, model="ranking"):
        self.operator.train(self.operator.request(model, {"rank": 1, "rounds": 2}, live=True))

    def day(self, item=None):
        """Three devices rate one item, and all sync before the day ends. Returns that item."""
        item = item or next(self._unused)
        for device in self.devices[1:]:
            device.rate(item, 5)
        assert [device.sync(attempts=1).refusal for device in self.devices] == [None] * 4
        self.servers.tick(DAY)
        return item

    def best(self):
        """The first of the list of the device that rates nothing."""
        self.devices[0].sync(report=False)
        return self.devices[0].recommend(1).items[0]

    @property
    def status(self):
        return self.operator.status()

    @property
    def cohorts(self):
        return [day.cohort for day in self.status.live.days]
