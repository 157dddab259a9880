select * from workflow_demo.customer_orders where o_orderkey is not null;
