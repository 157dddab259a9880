-- Each archive here is a home that ran this, `apply workspace` and `run nightly`, at the format version in its name.
create table orders (id int, `城市` string, amount decimal(9, 2));
insert into orders values (1, '北京', 9.5), (2, '上海', 20), (3, '上海', 30);
delete from orders where id = 2;

create external table notes (note string) location '/notes';
insert into notes values ('kept');

create table payments (customer string, amount int, paid timestamp, index (key = customer, ts = paid));
deploy spend select customer, sum(amount) over (partition by customer order by paid rows 5 preceding) total from payments;
insert into online table payments values ('mei', 7, timestamp '2025-01-01');
