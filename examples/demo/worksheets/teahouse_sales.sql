use teahouse;

select order_id, day, city, tea, family, cups, amount
from sales;
