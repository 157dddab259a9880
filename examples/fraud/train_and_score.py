"""Trains a fraud model on backfilled features, then scores live payments with the same SQL.

Usage, with a server running: LAKEMILL_TOKEN=$(lakemill token) python train_and_score.py http://127.0.0.1:8470
The payments are made up here, from a fixed seed.
"""

import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pandas as pd
from lakemill import Client
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

FEATURES = Path(__file__).with_name("features.sql").read_text()
START = datetime(2025, 1, 1, tzinfo=UTC)
CARDS, LIVE_PAYMENTS = 100, 300


def made_up_payments(count: int) -> pd.DataFrame:
    """A card has its usual amounts and shops. A thief pays more, elsewhere, a few times in a row."""
    chance, now, rows = random.Random(1), START, list[dict[str, Any]]()
    while len(rows) < count:
        card, is_fraud = chance.randrange(CARDS), chance.random() < 0.03
        for _ in range(chance.randint(2, 4) if is_fraud else 1):
            now += timedelta(seconds=chance.randint(5, 90 if is_fraud else 900))
            amount = (20 + card) * chance.lognormvariate(0.8 if is_fraud else 0, 0.6)
            shop = chance.randrange(500) if is_fraud or chance.random() < 0.2 else card + chance.randrange(5)
            payment = {"id": len(rows), "card": f"c{card}", "shop": f"s{shop}", "amount": round(amount, 2)}
            rows.append(payment | {"paid_at": now, "is_fraud": is_fraud})
    return pd.DataFrame(rows)


def main(url: str) -> None:
    payments = made_up_payments(6000)
    is_fraud = payments.pop("is_fraud")
    history, live = payments[:-LIVE_PAYMENTS], payments[-LIVE_PAYMENTS:]
    cards = [{"card": f"c{card}", "changed_at": START, "daily_limit": 500.0 + 20 * card} for card in range(CARDS)]
    with Client(url) as client:
        client.sql("create database fraud_example")
    with Client(url, database="fraud_example") as client:
        client.upload(history, "payments")
        client.upload(pd.DataFrame(cards), "cards")
        backfill = client.sql(FEATURES).pandas().set_index("id")
        model = HistGradientBoostingClassifier(random_state=1).fit(backfill, is_fraud[backfill.index])

        client.sql(f"deploy fraud {FEATURES}")
        client.sql("insert into online table payments select * from payments")
        client.sql("insert into online table cards select * from cards")
        served = []
        for payment in live.itertuples(index=False):
            served += client.features("fraud", payment)
            client.put("payments", payment)
        scores = model.predict_proba(pd.DataFrame(served).set_index("id"))[:, 1]
    quality = roc_auc_score(is_fraud[live.index], scores)
    print(f"trained on {len(backfill)} payments; AUC on {len(live)} live ones: {quality:.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
