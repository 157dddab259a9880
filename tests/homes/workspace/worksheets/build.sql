drop table if exists large;
create table large as select id, amount from orders where amount > 10;
