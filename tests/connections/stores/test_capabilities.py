import pytest

from connections.stores import store_at
from connections.stores.access import AccessPolicy
from connections.stores.capabilities import (
    ChangeSource,
    ChangeTarget,
    DownloadableTarget,
    JoinableSource,
    JoinableTarget,
    QueryableSource,
    Source,
    StorageProvider,
    Target,
    use_as,
)
from governance.errors import Refusal

EVERY_STORE = {Source, Target, StorageProvider}
OPTIONAL = {ChangeSource, ChangeTarget, QueryableSource, DownloadableTarget, JoinableSource, JoinableTarget}
ABLE = {
    "postgresql://user@127.0.0.1/db": OPTIONAL - {DownloadableTarget},
    "mysql://user@127.0.0.1/db": {ChangeSource, ChangeTarget, QueryableSource},
    "sqlite:////data/shop.db": {ChangeTarget, QueryableSource, DownloadableTarget},
    "mssql://user@127.0.0.1/db": {QueryableSource},
    "oracle://user@127.0.0.1/db": {QueryableSource},
    "file:///data": {DownloadableTarget},
    "file:///data?format=debezium": {ChangeSource, ChangeTarget},
}


@pytest.mark.parametrize("url", ABLE)
def test_a_store_is_refused_by_name_for_what_it_cannot_do(url):
    store = store_at(url, "", AccessPolicy())
    for capability in EVERY_STORE | ABLE[url]:
        assert use_as(store, capability) is store
    for capability in OPTIONAL - ABLE[url]:
        with pytest.raises(Refusal, match=store.label):
            use_as(store, capability)
