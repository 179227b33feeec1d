il_cs_2_0
dcl_num_thread_per_group 64
dcl_raw_uav_id(0)
dcl_literal l0, 2, 1, 50, 100
dcl_literal l1, 0, 0, 0, 0
ishl r0.x, vAbsTid.x, l0.x
uav_raw_load_id(0) r1.x, r0.x
call 1
iadd r2.x, r2.x, l0.w
uav_raw_store_id(0) mem.x, r0.x, r2.x
endmain

func 1                                  ; r2.x = the least factor of r1.x under 50, or 0
mov r2.x, l0.x
whileloop
    umod r3.x, r1.x, r2.x
    if_logicalz r3.x
        ret_dyn
    endif
    iadd r2.x, r2.x, l0.y
    ige r3.x, r2.x, l0.z
    break_logicalnz r3.x
endloop
mov r2.x, l1.x
ret
endfunc
end
