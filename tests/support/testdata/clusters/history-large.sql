set sql_mode = '', unique_checks = 0;
set @gpu = (select id from tres_table where name = 'gpu'), @h100 = (select id from tres_table where name = 'gpu:h100');
create temporary table owner (primary key (n)) engine=memory
  select row_number() over (order by id_assoc) - 1 n, id_assoc, cast(acct as char(16)) acct,
         elt(field(user, 'daemon', 'bin', 'sys', 'games', 'man', 'lp', 'mail', 'news'), 1, 2, 3, 5, 6, 7, 8, 9) + 0 uid
  from lab_assoc_table where acct like 'project%' and user != '';

insert into lab_job_table (job_db_inx, id_job, job_name, id_assoc, account, id_user, id_group, id_qos, `partition`, state,
    exit_code, time_submit, time_eligible, time_start, time_end, timelimit, nodelist, nodes_alloc, cpus_req, mem_req,
    tres_alloc, tres_req, het_job_offset, flags, work_dir, submit_line)
  select seq, seq, concat('run-', seq % 977), id_assoc, acct, uid, uid, 1, if(gpus, 'gpu', 'batch'), state,
    (state = 5) * 256, submit, submit, submit + wait, submit + wait + run, 480,
    if(gpus, concat('g', lpad(1 + seq div 10 % 20, 2, 0)), concat('c', lpad(1 + seq % 200, 3, 0))), 1, cpus, cpus * 2048,
    concat('1=', cpus, ',2=', cpus * 2048, ',3=', cpus * run * 9, ',4=1,5=', cpus, if(gpus, concat(',', @gpu, '=', gpus, ',', @h100, '=', gpus), '')),
    concat('1=', cpus, ',2=', cpus * 2048, ',4=1,5=', cpus, if(gpus, concat(',', @gpu, '=', gpus), '')),
    4294967294, 20, concat('/scratch/', acct, '/run-', seq % 977), 'sbatch run.sh'
  from (select seq, 1735689600 + (seq - 1) * 2592 div 100 submit, seq * 31 % 3600 wait, 10 + seq * 7919 % 14400 run,
          1 << seq % 7 cpus, if(seq % 10, 0, 1 + seq div 10 % 4) gpus,
          case seq % 23 when 0 then 5 when 1 then 6 when 2 then 4 when 3 then 11 else 3 end state
        from seq_1_to_1000000) job straight_join owner on n = seq * 13 % 317;

-- Every job has a batch and an extern step, and every fourth has a step 0 that does the work instead.
insert into lab_step_table (job_db_inx, id_step, step_name, state, nodelist, nodes_alloc, task_cnt, time_start, time_end,
    user_sec, tres_alloc, tres_usage_in_tot, tres_usage_in_ave, tres_usage_in_max, tres_usage_in_min)
  select job_db_inx, id, name, 3, nodelist, 1, 1, time_start, time_end, cpu, tres_req, used, used, used, used
  from (select *, concat('1=', cpu * 1000, ',2=', rss, ',3=0,6=', cpu * 4099, ',7=', rss * 2, ',8=0') used
        from (select job_db_inx, id, name, nodelist, time_start, time_end, tres_req,
                (id = if(id_job % 4, -5, 0)) * (time_end - time_start) * cpus_req * (id_job % 101) div 100 cpu,
                1024 * (1000 + (id = if(id_job % 4, -5, 0)) * mem_req * 10 * (id_job % 97)) rss
              from lab_job_table straight_join (select -5 id, 'batch' name union select -4, 'extern' union select 0, 'app') kind
              where id < 0 or id_job % 4 = 0) a) b;
analyze table lab_job_table, lab_step_table;
