from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text):
        self.families = list(text_string_to_metric_families(text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def all(self, name, **labels):
        return [it for it in self.samples if it.name == f"sidecar_{name}" and labels.items() <= it.labels.items()]

    def value(self, name, **labels):
        """The sum of the series that have these labels, or None if there is none."""
        found = self.all(name, **labels)
        return sum(sample.value for sample in found) if found else None


async def scrape(sidecar):
    reply = await sidecar.get("/metrics")
    assert (reply.status, reply.headers["Content-Type"]) == (200, "text/plain; version=0.0.4; charset=utf-8")
    return Scrape(reply.body.decode())
