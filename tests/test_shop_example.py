from conftest import ROOT

SHOP = ROOT / "examples/shop"
REPORT = [
    ["1", "普通", "1", "2", "69.60"],
    ["1", "金卡", "1", "1", "28.50"],
    ["7", "普通", "2", "3", "246.60"],
    ["7", "金卡", "2", "2", "118.50"],
]


def test_two_nights_and_a_rerun(mill):
    mill.call(SHOP / "create.sh")
    mill.call(SHOP / "night.sh", "2025-03-01")
    for _ in range(2):
        assert [line.split("\t")[1:] for line in mill.call(SHOP / "night.sh", "2025-03-02")[0].splitlines()] == REPORT
        assert mill.rows("select id, tier, first_day, dt from shop.dim_customers order by 1, 3") == [
            [1, "普通", "2025-03-01", "2025-03-01"],
            [1, "金卡", "2025-03-02", "9999-12-31"],
            [2, "金卡", "2025-03-01", "9999-12-31"],
            [3, "普通", "2025-03-02", "9999-12-31"],
        ]


def test_the_workflow_gives_the_same_report(mill):
    mill.call(SHOP / "create.sh")
    for day in ("2025-03-01", "2025-03-02"):
        mill.call(SHOP / "land.sh", day)
    mill("apply", SHOP / "workspace")
    mill("backfill", "shop_night", "--from", "2025-03-02", "--to", "2025-03-03")
    rows = mill.rows("select * from shop.ads_sales_by_tier where dt = '2025-03-02' order by recent_days, tier")
    assert [[str(value) for value in row[1:]] for row in rows] == REPORT
