select * from large
