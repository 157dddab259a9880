create or replace table workflow_demo.customer_orders as
select * from workflow_demo.clean_customers c left join workflow_demo.clean_orders o on c.c_custkey = o.o_custkey;
