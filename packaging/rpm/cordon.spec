# tools/package defines cordon_version, from meson.build and the commit.
Name:           cordon
Version:        %{cordon_version}
Release:        1%{?dist}
Summary:        Confined, audited systemd units for the commands of AI agents
License:        Apache-2.0
Source0:        cordon-%{version}.tar.gz
ExclusiveArch:  x86_64

BuildRequires:  clang gcc glibc-static meson python3 scdoc
BuildRequires:  http-parser-devel
BuildRequires:  pkgconfig(com_err) pkgconfig(devmapper) pkgconfig(ext2fs) pkgconfig(jansson) pkgconfig(libarchive)
BuildRequires:  pkgconfig(libbpf) pkgconfig(libcap) pkgconfig(libcryptsetup) pkgconfig(libidn2) pkgconfig(liblz4)
BuildRequires:  pkgconfig(libnftables) pkgconfig(libnghttp2) pkgconfig(libseccomp) pkgconfig(openssl) pkgconfig(zlib)
BuildRequires:  pkgconfig(libsystemd) >= 252
Requires:       dbus kmod polkit systemd-udev
Requires:       systemd >= 252
Requires(post): systemd
# These are loaded at their first use, so rpm does not find them.
Requires:       libcrypto.so.3()(64bit) libcryptsetup.so.12()(64bit) libidn2.so.0()(64bit) libseccomp.so.2()(64bit)
Suggests:       openssh-clients qemu-system-x86-core runsc skopeo systemd-journal-remote

# Fedora has no static libarchive or OpenSSL. Without them, cordon-init needs the host's libraries, so images do not work.
%bcond_with static_init
%{!?python3_sitelib:%global python3_sitelib /usr/lib/python3/site-packages}

%description
cordon runs an AI agent's commands on the assumption that they are hostile.
Each task is a transient systemd unit with its own user, limits, encrypted
throwaway disk and network policy, and its story is in the journal.

%package -n python3-cordon
Summary:        Python client of cordon
BuildArch:      noarch
Requires:       python3-jeepney

%description -n python3-cordon
A typed client, synchronous and asynchronous, of cordon's D-Bus API.

%prep
%setup -q

%build
meson setup --prefix=%{_prefix} --libexecdir=libexec -Dpythondir=%{python3_sitelib} \
    -Dstatic_init=%{?with_static_init:true}%{!?with_static_init:false} build
meson compile -C build

%install
meson install -C build --no-rebuild --destdir %{buildroot}

%post
%{_prefix}/libexec/cordon/cordon-activate

# Not at an upgrade, which tasks outlive.
%preun
if [ "$1" = 0 ]; then %{_prefix}/libexec/cordon/cordon-activate --undo; fi

%postun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    rm -f /run/systemd/system/cordond.service
    systemctl daemon-reload || :
fi

%files
%license LICENSE
%config(noreplace) %{_sysconfdir}/needrestart/conf.d/cordon.conf
%{_bindir}/cordon*
%{_prefix}/libexec/cordon/
%{_prefix}/lib/cordon/
%{_prefix}/lib/systemd/catalog/cordon*
%{_prefix}/lib/systemd/system/cordon*
%{_prefix}/lib/systemd/system/*.wants/cordon*
%{_prefix}/lib/*.d/cordon.conf
%{_prefix}/lib/udev/rules.d/*cordon*
%{_datadir}/bash-completion/completions/cordon*
%{_datadir}/dbus-1/*/io.cordon1.*
%{_datadir}/polkit-1/*/*cordon*
%{_datadir}/zsh/site-functions/_cordon*
%doc %{_datadir}/doc/cordon/
%{_mandir}/man?/*

%files -n python3-cordon
%license LICENSE
%{python3_sitelib}/cordon*
