-- For each payment: its card's spending in the last hour, week and month, and its credit limit at the time.
SELECT txn.id,
    sum(amount) OVER past_hour AS hour_total, count(amount) OVER past_hour AS hour_payments,
    avg(amount) OVER past_week AS week_mean, max(amount) OVER past_week AS week_most,
    count_where(amount, amount > 400) OVER past_week AS week_large,
    sum(amount) OVER past_month AS month_total, min(amount) OVER past_month AS month_least,
    stddev_samp(amount) OVER past_month AS month_spread,
    distinct_count(merchant) OVER past_month AS month_merchants,
    credit_limit
FROM txn LAST JOIN profile ORDER BY since ON profile.card = txn.card AND since <= ts
WINDOW by_card AS (PARTITION BY txn.card ORDER BY ts),
    past_hour AS (by_card ROWS_RANGE 1h PRECEDING),
    past_week AS (by_card ROWS_RANGE 7d PRECEDING),
    past_month AS (by_card ROWS_RANGE 30d PRECEDING)
