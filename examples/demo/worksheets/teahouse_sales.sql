select *, date_format(day, 'yyyy-MM') as month from teahouse.sales;
