-- How unusual a payment is for its card.
select pay.id,
       pay.amount / avg(pay.amount) over month as times_usual,
       count(*) over quarter_hour as recent_payments,
       count_where(*, pay.shop = lag(pay.shop, 0)) over month as visits_to_shop,
       pay.amount / card.daily_limit as share_of_limit
from payments pay
last join cards card order by card.changed_at on card.card = pay.card and card.changed_at <= pay.paid_at
window month as (partition by pay.card order by pay.paid_at rows_range between 30d preceding and current row),
       quarter_hour as (partition by pay.card order by pay.paid_at rows_range between 15m preceding and current row)
