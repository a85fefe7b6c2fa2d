"""A monthly sales report, with the usual slow spots. Needs pandas."""

import io

import numpy as np
import pandas as pd


def make_export(count):
    random = np.random.default_rng(7)
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(0, 365, count), unit="D")
    orders = pd.DataFrame({"day": days, "customer": random.integers(0, 1500, count)})
    orders["product"] = random.integers(0, 900, count)
    orders["price"] = random.gamma(2, 30, count).round(2)
    return orders.to_csv(index=False)


def load_orders(export):
    orders = pd.read_csv(io.StringIO(export), parse_dates=["day"])
    orders["net"] = orders.apply(lambda row: row.price * (0.9 if row.price > 100 else 1), axis=1)
    return orders


def customer_segments(orders):
    baskets = orders.pivot_table(values="net", index="customer", columns="product", fill_value=0)
    tastes, _, _ = np.linalg.svd(baskets.to_numpy(), full_matrices=False)
    return pd.Series(tastes[:, 1] > 0, index=baskets.index, name="segment")


def main():
    orders = load_orders(make_export(150_000))
    orders = orders.join(customer_segments(orders), on="customer")
    print(orders.groupby([orders.day.dt.quarter, "segment"]).net.sum().round().unstack())


if __name__ == "__main__":
    main()
