"""Makes up the exports in this folder. Run it as `python datasets/churn/make.py`."""

from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).parent
MONTHS = ("2025-11", "2025-12", "2026-01")
RENEWALS_A_MONTH = 1200
PRICES = {"Basic": 20, "Plus": 45, "Premium": 80}


def make_customers(rng: np.random.Generator, size: int) -> pd.DataFrame:
    """One row for each customer, in random order."""
    return pd.DataFrame(
        {
            "customer_id": [f"{number:05}" for number in rng.permutation(size) + 1],
            "region": rng.choice(["North", "South", "West"], size),
            "age": rng.integers(18, 80, size),
            "autopay": rng.choice(["yes", "no"], size, p=[0.6, 0.4]),
        }
    )


def make_renewals(rng: np.random.Generator, customers: pd.DataFrame, mean_tickets: float) -> pd.DataFrame:
    """These customers' contracts. High spend, support tickets, youth and paying by hand make leaving likelier."""
    size = len(customers)
    plan = pd.Series(rng.choice(list(PRICES), size))
    months = rng.integers(1, 49, size)
    spend = plan.map(PRICES).to_numpy() * rng.uniform(0.7, 1.4, size)
    tickets = rng.poisson(mean_tickets, size)
    log_odds = -3.2 + 0.035 * spend + 0.8 * tickets - 0.03 * customers["age"] + 1.3 * (customers["autopay"] == "no")
    leaves = rng.logistic(size=size) < log_odds
    return pd.DataFrame(
        {
            "customer_id": customers["customer_id"].to_numpy(),
            "plan": plan,
            "months": months,
            "total": [f"${total:,.2f}" for total in spend * months],
            "tickets": tickets,
            "status": np.where(leaves, rng.choice(["Cancelled", "Ported out"], size), "Renewed"),
        }
    )


def main() -> None:
    """Write the customers and each month's renewals. The last month has more tickets, as after an outage."""
    rng = np.random.default_rng(0)
    customers = make_customers(rng, RENEWALS_A_MONTH * len(MONTHS))
    customers.sort_values("customer_id").to_csv(FOLDER / "customers.csv", index=False)
    for index, month in enumerate(MONTHS):
        due = customers.iloc[index * RENEWALS_A_MONTH : (index + 1) * RENEWALS_A_MONTH]
        renewals = make_renewals(rng, due, mean_tickets=1.8 if month == MONTHS[-1] else 1.0)
        renewals.to_csv(FOLDER / f"renewals-{month}.csv", index=False)


if __name__ == "__main__":
    main()
