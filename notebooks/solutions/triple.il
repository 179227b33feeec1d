il_cs_2_0
dcl_num_thread_per_group 64
dcl_raw_uav_id(0)
dcl_literal l0, 2, 3, 1, 0
ishl r0.x, vAbsTid.x, l0.x
uav_raw_load_id(0) r1.x, r0.x
imad r1.x, r1.x, l0.y, l0.z
uav_raw_store_id(0) mem.x, r0.x, r1.x
end
