create or replace materialized view workflow_demo.clean_customers as
select distinct * from workflow_demo.customers_bronze where c_custkey is not null;
