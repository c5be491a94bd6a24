"""A store with only the five required methods, which counts the records that are read."""


class Counting:
    """Each one is new to the process's cache, as a store is in another process."""

    def __init__(self, store):
        self.append, self.delete = store.append, store.delete
        self.keys, self.prune = store.keys, store.prune
        self.store, self.records, self.bytes = store, 0, 0
        self._cache_identity = object()  # its id may be that of one that has gone

    def read(self, *arguments):
        page = self.store.read(*arguments)
        self.records += len(page.records)
        self.bytes += sum(map(len, page.records))
        return page
